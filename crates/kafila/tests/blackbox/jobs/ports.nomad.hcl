# A dynamic port on the host's network, and both kinds mapped into a bridge.

variable "app" {}

job "ports" {
  update {
    min_healthy_time = "200ms"
  }

  group "host" {
    network {
      port "http" {}
    }

    service {
      name = "host-dynamic"
      port = "http"
      check {
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "5s"
      }
    }

    task "app" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "http", "host-dynamic", "0.0.0.0:${NOMAD_PORT_http}"]
      }
    }
  }

  group "bridge" {
    network {
      mode = "bridge"
      port "static" {
        static = 9200
        to     = 80
      }
      port "dynamic" {
        to = 81
      }
    }

    service {
      name = "bridge-static"
      port = "static"
      check {
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "5s"
      }
    }

    service {
      name = "bridge-dynamic"
      port = "dynamic"
      check {
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "5s"
      }
    }

    task "static" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "http", "bridge-static", "0.0.0.0:${NOMAD_PORT_static}"]
      }
    }

    task "dynamic" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "http", "bridge-dynamic", "0.0.0.0:${NOMAD_PORT_dynamic}"]
      }
    }
  }
}
