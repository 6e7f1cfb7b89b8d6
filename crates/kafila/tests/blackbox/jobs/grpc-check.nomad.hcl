# A gRPC check that is exposed, and has no path.

variable "app" {}

job "grpc-check" {
  update {
    min_healthy_time = "200ms"
  }

  group "vault" {
    network {
      mode = "bridge"
    }

    service {
      name = "vault"
      port = "9000"
      check {
        type         = "grpc"
        grpc_service = "Vault"
        expose       = true
        interval     = "1s"
        timeout      = "5s"
      }
      connect {
        sidecar_service {}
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
