# One small allocation, for tests that submit many jobs. NAME stands for the job's.

variable "type" {
  default = "service"
}

variable "memory" {
  default = 32
}

variable "count" {
  default = 1
}

job "NAME" {
  type = var.type

  group "idle" {
    count = var.count

    task "idle" {
      driver = "raw_exec"
      config {
        command = "sleep"
        args    = ["600"]
      }
      resources {
        memory = var.memory
      }
    }
  }
}
