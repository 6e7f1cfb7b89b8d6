# A task that is restarted when its check has failed twice running.

variable "app" {}

job "check-restart" {
  update {
    min_healthy_time = "200ms"
  }

  group "pump" {
    network {
      port "http" {
        static = 9100
      }
    }

    restart {
      attempts = 10
      delay    = "200ms"
    }

    service {
      name = "pump"
      port = "http"
      check {
        type     = "http"
        path     = "/healthy-unless/wedged"
        name     = "turning"
        interval = "1s"
        timeout  = "5s"
        check_restart {
          limit = 2
          grace = "2s"
        }
      }
    }

    task "app" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "http", "pump", "0.0.0.0:${NOMAD_PORT_http}"]
      }
    }
  }
}
