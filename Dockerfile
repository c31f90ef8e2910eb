FROM python:3.14-slim AS base
ENV PATH=/opt/graftwood/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/graftwood/kernels

FROM base AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY core core
COPY migrations migrations
RUN python -m venv /opt/graftwood
RUN pip install --no-cache-dir --constraint constraints.txt .
RUN python -P -m app.warm

FROM base
RUN useradd --create-home --uid 10001 graftwood
COPY --from=build /opt/graftwood /opt/graftwood
# Numba reads only a writable cache directory, and recompiles into it on a different CPU model.
RUN chown --recursive graftwood /opt/graftwood/kernels
USER 10001
WORKDIR /home/graftwood
EXPOSE 8000
ENTRYPOINT ["graftwood"]
CMD ["serve", "--host", "0.0.0.0"]
