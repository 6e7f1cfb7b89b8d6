# Each protocol, from a gateway and from a caller in the mesh.

variable "app" {}

job "protocols" {
  update {
    min_healthy_time = "200ms"
  }

  group "edge" {
    network {
      mode = "bridge"
      port "tcp" {
        static = 8080
        to     = 8080
      }
      port "http" {
        static = 8081
        to     = 8081
      }
      port "http2" {
        static = 8082
        to     = 8082
      }
      port "grpc" {
        static = 8083
        to     = 8083
      }
    }

    service {
      name = "edge"
      port = "tcp"
      connect {
        gateway {
          ingress {
            listener {
              port     = 8080
              protocol = "tcp"
              service {
                name = "echo"
              }
            }
            listener {
              port     = 8081
              protocol = "http"
              service {
                name  = "web-http"
                hosts = ["*"]
              }
            }
            listener {
              port     = 8082
              protocol = "http2"
              service {
                name  = "web"
                hosts = ["*"]
              }
            }
            listener {
              port     = 8083
              protocol = "grpc"
              service {
                name  = "web-grpc"
                hosts = ["*"]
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
      name = "echo"
      port = "9001"
      connect {
        sidecar_service {}
      }
    }

    service {
      name = "web"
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

    service {
      name = "web-http"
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
            config {
              protocol = "http"
            }
          }
        }
      }
    }

    service {
      name = "web-grpc"
      port = "9000"
      check {
        type     = "grpc"
        expose   = true
        interval = "1s"
        timeout  = "5s"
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

    task "echo" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "tcp", "127.0.0.1:9001"]
      }
    }

    task "web" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "http", "web", "127.0.0.1:9000"]
      }
    }
  }

  group "caller" {
    network {
      mode = "bridge"
      port "http" {
        static = 9100
      }
    }

    service {
      name = "caller"
      port = "http"
      check {
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "5s"
      }
      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "echo"
              local_bind_port  = 7000
            }
            upstreams {
              destination_name = "web"
              local_bind_port  = 7001
            }
            upstreams {
              destination_name = "web-http"
              local_bind_port  = 7002
            }
            upstreams {
              destination_name = "web-grpc"
              local_bind_port  = 7003
            }
          }
        }
      }
    }

    task "app" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "http", "caller", "0.0.0.0:${NOMAD_PORT_http}"]
      }
    }
  }
}
