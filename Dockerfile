FROM debian:13-slim AS build
# Debian withdraws old versions of its packages, so pinning these would break the build.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl make \
    && rm -rf /var/lib/apt/lists/*
# The libraries keep their paths in the image, so they must not be under root's home.
ENV XDG_CACHE_HOME=/opt
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/opt/portent make build && deploy/gather_image.sh build/bin/portent /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin PORTENT_STATE=/state
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["portent"]
CMD ["serve", "/models", "--host=0.0.0.0"]
