# A gateway, a front end and a gRPC back end. Run it with `kafila up example.nomad.hcl`.
#
#   curl -> edge (port 8080) -> front (HTTP) -> greeter (gRPC)
#
# Each group has a network of its own, and only the gateway's port is open on the host.
# The two apps are built into kafila; put your own in their place.

variable "port" {
  type    = number
  default = 8080
}

job "example" {
  update {
    min_healthy_time = "1s"
  }

  # A gateway is a listener in the node's proxy, so this group needs no task.
  group "edge" {
    network {
      mode = "bridge"
      port "http" {
        static = var.port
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
        path     = "/health"
        expose   = true
        interval = "5s"
        timeout  = "1s"
      }
      connect {
        sidecar_service {
          proxy {
            # The task finds the greeter on its own loopback.
            upstreams {
              destination_name = "greeter"
              local_bind_port  = 7000
            }
          }
        }
      }
    }

    task "front" {
      driver = "raw_exec"
      config {
        command = "${attr.kafila.executable}"
        args    = ["demo", "front"]
      }
      env {
        PORT    = "9000"
        GREETER = "${NOMAD_UPSTREAM_ADDR_greeter}"
      }
      resources {
        cpu    = 50
        memory = 64
      }
    }
  }

  group "greeter" {
    network {
      mode = "bridge"
    }

    service {
      name = "greeter"
      port = "9000"
      check {
        type     = "grpc"
        expose   = true
        interval = "5s"
        timeout  = "1s"
      }
      connect {
        sidecar_service {
          proxy {
            config {
              protocol = "grpc"
            }
          }
        }
      }
    }

    task "greeter" {
      driver = "raw_exec"
      config {
        command = "${attr.kafila.executable}"
        args    = ["demo", "back"]
      }
      env {
        PORT = "9000"
      }
      resources {
        cpu    = 50
        memory = 64
      }
    }
  }
}
