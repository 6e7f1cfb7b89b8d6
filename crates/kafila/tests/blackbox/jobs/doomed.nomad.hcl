# A task that fails, and gets no second chance.

variable "app" {}

variable "mode" {}

job "doomed" {
  update {
    min_healthy_time  = "200ms"
    healthy_deadline  = "5s"
    progress_deadline = "6s"
  }

  group "doomed" {
    restart {
      attempts = 0
      mode     = "fail"
    }

    reschedule {
      attempts  = 0
      unlimited = false
    }

    network {
      port "http" {}
    }

    service {
      name = "doomed"
      port = "http"
      check {
        type     = "tcp"
        interval = "1s"
        timeout  = "5s"
      }
    }

    task "app" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "${var.mode}"]
      }
      resources {
        memory = 32
      }
    }
  }
}
