# One image with plimsoll and every plugin. From the top of the repository:
#   docker build -f deploy/Dockerfile --build-arg VERSION=0.1.0 -t plimsoll:0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/plimsoll-dev/plimsoll/internal/process/version.release=$VERSION" \
    -o /out/ ./cmd/...

FROM scratch
# The plugins need the public authorities to reach their clouds.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
COPY LICENSE /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["plimsoll"]
