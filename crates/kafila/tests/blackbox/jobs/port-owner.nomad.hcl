# Three names for one host port. Two of them accept whoever holds it.

variable "app" {}

job "port-owner" {
  update {
    min_healthy_time = "200ms"
  }

  group "till" {
    network {
      port "http" {
        static = 9100
      }
    }

    service {
      name = "guarded"
      port = "http"
      check {
        type     = "tcp"
        interval = "1s"
        timeout  = "5s"
      }
    }

    service {
      name = "by-meta"
      port = "http"
      meta {
        kafila_port_owner = "any"
      }
      check {
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "5s"
      }
    }

    service {
      name    = "by-address"
      port    = "http"
      address = "127.0.0.1"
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
        args    = ["--app", "http", "till", "0.0.0.0:${NOMAD_PORT_http}"]
      }
    }
  }
}
