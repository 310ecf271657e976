FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/halfpast ./cmd/halfpast
RUN scripts/licenses.sh /out/doc/licenses && cp LICENSE NOTICE /out/doc

# The image has no PostgreSQL. Set HALFPAST_DATABASE_URL and HALFPAST_ADMIN_TOKEN.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/doc /usr/share/doc/halfpast/
COPY --from=build /out/halfpast /usr/local/bin/
USER 65532:65532
ENV PATH=/usr/local/bin HALFPAST_LISTEN=0.0.0.0:1230 HALFPAST_URL=http://127.0.0.1:1230
EXPOSE 1230
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["halfpast", "health"]
ENTRYPOINT ["halfpast"]
CMD ["serve"]
