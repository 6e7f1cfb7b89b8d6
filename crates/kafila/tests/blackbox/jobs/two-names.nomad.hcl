# One port under two names, each with its own check and host.

variable "app" {}

job "two-names" {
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
                name  = "mail"
                hosts = ["mail.test"]
              }
              service {
                name  = "post"
                hosts = ["post.test"]
              }
            }
          }
        }
      }
    }
  }

  group "office" {
    network {
      mode = "bridge"
    }

    service {
      name = "mail"
      port = "9000"
      check {
        type     = "http"
        path     = "/healthy-unless/mail"
        expose   = true
        interval = "1s"
        timeout  = "5s"
      }
      connect {
        sidecar_service {}
      }
    }

    service {
      name = "post"
      port = "9000"
      check {
        type     = "http"
        path     = "/healthy-unless/post"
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
        args    = ["--app", "http", "office", "0.0.0.0:9000"]
      }
    }
  }
}
