# A gateway in front of a service on a host port.

variable "app" {}

job "port-reuse" {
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
                name  = "till"
                hosts = ["*"]
              }
            }
          }
        }
      }
    }
  }

  group "till" {
    network {
      port "http" {
        static = 9100
      }
    }

    service {
      name = "till"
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
        args    = ["--app", "http", "till", "0.0.0.0:${NOMAD_PORT_http}"]
      }
    }
  }
}
