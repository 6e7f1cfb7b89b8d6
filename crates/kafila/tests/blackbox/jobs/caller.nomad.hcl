# In zone b, on port 9100: an app that calls "web" through the mesh.

variable "app" {}

job "caller" {
  update {
    min_healthy_time = "200ms"
  }

  group "caller" {
    constraint {
      attribute = "${meta.zone}"
      value     = "b"
    }

    network {
      mode = "bridge"
      port "http" {
        static = 9100
        to     = 9000
      }
    }

    service {
      name = "caller"
      port = "http"
      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "web"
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
        args    = ["--app", "http", "caller", "0.0.0.0:9000"]
      }
      env {
        UPSTREAM_PORT = "${NOMAD_UPSTREAM_PORT_web}"
      }
    }
  }
}
