# A task that writes more than its logs keep.

variable "app" {}

job "chatter" {
  update {
    min_healthy_time = "200ms"
  }

  group "chatter" {
    task "app" {
      driver = "raw_exec"
      config {
        command = var.app
        args    = ["--app", "chatter"]
      }
      logs {
        max_files     = 2
        max_file_size = 1
      }
    }
  }
}
