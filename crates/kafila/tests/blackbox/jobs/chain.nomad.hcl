# A gateway on port 8080, two fronts behind it, and two backs that they call.

variable "app" {}

variable "version" {
  default = "1"
}

job "chain" {
  update {
    min_healthy_time = "200ms"
  }

  group "edge" {
    network {
      mode = "bridge"
      port "http" {
        static = 8080
        to     = 8080
      }
    }

    service {
      name = "edge"
      port = "http"
      connect {
        gateway {
          ingress {
            listener {
              port     = 8080
              protocol = "http"
              service {
                name  = "front"
                hosts = ["*"]
              }
            }
          }
        }
      }
    }
  }

  group "front" {
    count = 2

    network {
      mode = "bridge"
    }

    service {
      name = "front"
      port = "9000"
      check {
        type     = "http"
        path     = "/"
        expose   = true
        interval = "1s"
        timeout  = "5s"
      }
      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "back"
              local_bind_port  = 7000
            }
          }
        }
      }
    }

    task "app" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "http", "front-${var.version}", "0.0.0.0:9000"]
      }
      env {
        UPSTREAM_PORT = "${NOMAD_UPSTREAM_PORT_back}"
      }
    }
  }

  group "back" {
    count = 2

    network {
      mode = "bridge"
    }

    service {
      name = "back"
      port = "9000"
      check {
        type     = "http"
        path     = "/"
        expose   = true
        interval = "1s"
        timeout  = "5s"
      }
      connect {
        sidecar_service {}
      }
    }

    task "app" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "http", "back-${var.version}", "0.0.0.0:9000"]
      }
    }
  }
}
