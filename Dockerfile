FROM debian:13-slim AS build
# Debian withdraws old versions of its packages, so pinning these would break the build.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl make \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/root/.cache/portent \
    make package-folder && deploy/gather_image.sh build/package/portent /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin PORTENT_STATE=/state
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["portent"]
CMD ["serve", "/models", "--host=0.0.0.0"]
