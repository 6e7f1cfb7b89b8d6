# One task on a host port, with no mesh.

variable "app" {}

variable "name" {
  default = "plain"
}

variable "memory" {
  default = 64
}

job "plain" {
  update {
    min_healthy_time = "200ms"
  }

  group "plain" {
    meta {
      owner = "ops"
    }

    network {
      port "http" {
        static = 9100
      }
    }

    service {
      name = "plain"
      port = "http"
      check {
        type     = "http"
        path     = "/healthy-unless/plain"
        interval = "1s"
        timeout  = "5s"
      }
    }

    task "app" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "http", "${var.name}", "0.0.0.0:${NOMAD_PORT_http}"]
      }
      env {
        PLACE = "${NOMAD_TASK_NAME} on rack ${meta.rack} of ${node.unique.name}"
      }
      resources {
        memory = var.memory
      }
    }
  }
}
