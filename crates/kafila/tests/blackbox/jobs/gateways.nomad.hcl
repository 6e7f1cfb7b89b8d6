# Three gateways in one group that has no task.

variable "app" {}

job "gateways" {
  update {
    min_healthy_time = "200ms"
  }

  group "edge" {
    network {
      mode = "bridge"
      port "north" {
        static = 8081
        to     = 8081
      }
      port "south" {
        static = 8082
        to     = 8082
      }
      port "west" {
        static = 8083
        to     = 8083
      }
    }

    service {
      name = "north-gate"
      port = "north"
      connect {
        gateway {
          ingress {
            listener {
              port     = 8081
              protocol = "tcp"
              service {
                name = "north"
              }
            }
          }
        }
      }
    }

    service {
      name = "south-gate"
      port = "south"
      connect {
        gateway {
          ingress {
            listener {
              port     = 8082
              protocol = "tcp"
              service {
                name = "south"
              }
            }
          }
        }
      }
    }

    service {
      name = "west-gate"
      port = "west"
      connect {
        gateway {
          ingress {
            listener {
              port     = 8083
              protocol = "tcp"
              service {
                name = "west"
              }
            }
          }
        }
      }
    }
  }

  group "apps" {
    network {
      mode = "bridge"
    }

    service {
      name = "north"
      port = "9081"
      check {
        type     = "http"
        path     = "/"
        expose   = true
        interval = "5s"
        timeout  = "5s"
      }
      connect {
        sidecar_service {}
      }
    }

    service {
      name = "south"
      port = "9082"
      check {
        type     = "http"
        path     = "/"
        expose   = true
        interval = "5s"
        timeout  = "5s"
      }
      connect {
        sidecar_service {}
      }
    }

    service {
      name = "west"
      port = "9083"
      check {
        type     = "http"
        path     = "/"
        expose   = true
        interval = "5s"
        timeout  = "5s"
      }
      connect {
        sidecar_service {}
      }
    }

    task "north" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "http", "north", "127.0.0.1:9081"]
      }
    }

    task "south" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "http", "south", "127.0.0.1:9082"]
      }
    }

    task "west" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "http", "west", "127.0.0.1:9083"]
      }
    }
  }
}
