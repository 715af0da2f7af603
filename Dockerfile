FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -o /image/tidegate \
    -ldflags="-s -w -X github.com/tidegate/tidegate/proxy/cli.release=$VERSION" . \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
 && install -d /image/etc/tidegate /cache \
 && cp LICENSE /image/ && scripts/notices >/image/NOTICES

FROM scratch
COPY --from=build /image/ /
COPY --from=build --chown=65532:65532 /cache /var/cache/tidegate
USER 65532:65532
ENV TIDEGATE_CACHE=/var/cache/tidegate
# Commands, the health check among them, look for proxy.toml here.
WORKDIR /etc/tidegate
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=3s CMD ["/tidegate", "healthcheck"]
ENTRYPOINT ["/tidegate"]
CMD ["run"]
