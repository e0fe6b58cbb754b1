version: v2
inputs:
  - directory: providers/internal/externalgrpc/externalpb
plugins:
  - local: protoc-gen-go
    out: .
    opt: module=github.com/plimsoll-dev/plimsoll
