# The same check, through a path that is exposed by hand.

variable "app" {}

job "expose-path" {
  update {
    min_healthy_time = "200ms"
  }

  group "vault" {
    network {
      mode = "bridge"
      port "health" {
        static = 9100
      }
    }

    service {
      name = "vault"
      port = "9000"
      check {
        type         = "grpc"
        grpc_service = "Vault"
        port         = "health"
        interval     = "1s"
        timeout      = "5s"
      }
      connect {
        sidecar_service {
          proxy {
            expose {
              path {
                path            = "/grpc.health.v1.Health/Check"
                protocol        = "http2"
                local_path_port = 9000
                listener_port   = "health"
              }
            }
          }
        }
      }
    }

    task "app" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "http", "vault", "0.0.0.0:9000"]
      }
    }
  }
}
