"""Where a pipeline runs: this machine, Flink or Dataflow."""
