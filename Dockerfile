ARG GO_IMAGE=docker.io/library/golang:1.27

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN make build VERSION="${VERSION}"

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/LICENSE /
COPY --from=build /src/bin/readthrough /usr/local/bin/
ENV PATH=/usr/local/bin \
    READTHROUGH_MAPPING=/etc/readthrough/mapping.yaml \
    READTHROUGH_LISTEN=:6380 \
    READTHROUGH_METRICS=:9380
USER 65532:65532
EXPOSE 6380 9380
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["readthrough", "health"]
ENTRYPOINT ["readthrough"]
CMD ["serve"]
