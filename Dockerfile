# Any image with Rust 1.95 or later, a C compiler and a static C library.
ARG BUILDER=rust:1.95-slim

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
# With an explicit target the flag spares build scripts and procedural macros, which cannot be static.
RUN target="$(rustc --print host-tuple)" \
    && RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --bin hpa-guard --target "$target" \
    && cp "target/$target/release/hpa-guard" /hpa-guard

FROM scratch
LABEL org.opencontainers.image.title="hpa-guard" \
      org.opencontainers.image.description="An admission webhook that stops broken autoscaling before it is stored" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /LICENSE
COPY --from=build /hpa-guard /hpa-guard
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 10250 8080
ENTRYPOINT ["/hpa-guard"]
CMD ["serve"]
