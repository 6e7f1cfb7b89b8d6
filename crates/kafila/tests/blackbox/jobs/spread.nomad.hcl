# A gateway on port 8080 in zone a, and a service behind it that is spread over the zones.

variable "app" {}

variable "served" {
  type    = list(string)
  default = ["a", "b", "c"]
}

variable "zones" {
  default = "."
}

variable "count" {
  default = 6
}

variable "listener" {
  default = 8080
}

job "spread" {
  update {
    min_healthy_time = "200ms"
  }

  migrate {
    min_healthy_time = "200ms"
  }

  group "edge" {
    constraint {
      attribute = "${meta.zone}"
      value     = "a"
    }

    network {
      mode = "bridge"
      port "http" {
        static = 8080
        to     = var.listener
      }
    }

    service {
      name = "edge"
      port = "http"
      connect {
        gateway {
          proxy {
            config {
              kafila_zones = var.served
            }
          }
          ingress {
            listener {
              port     = var.listener
              protocol = "http"
              service {
                name  = "web"
                hosts = ["*"]
              }
            }
          }
        }
      }
    }
  }

  group "web" {
    count = var.count

    spread {
      attribute = "${meta.zone}"
    }

    constraint {
      attribute = "${meta.zone}"
      operator  = "regexp"
      value     = var.zones
    }

    network {
      mode = "bridge"
    }

    service {
      name = "web"
      port = "9000"
      check {
        type     = "http"
        path     = "/healthy-unless/${meta.zone}-sick"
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
        args    = ["--app", "http", "${node.unique.name}", "127.0.0.1:9000"]
      }
    }
  }
}
