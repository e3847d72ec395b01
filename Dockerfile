FROM python:3.12-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /app && /app/bin/pip install --no-cache-dir --constraint requirements-dev.txt ".[embeddings,pipelines]"

FROM python:3.12-slim
RUN useradd --create-home --uid 10001 memorix
COPY --from=build /app /app
USER 10001
ENV PATH=/app/bin:$PATH MEMORIX_HOST=0.0.0.0
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=16s --start-period=60s CMD ["python", "-c", \
    "import os, urllib.request as r; r.urlopen(f\"http://127.0.0.1:{os.getenv('MEMORIX_PORT', 8080)}/ready\")"]
CMD ["memorix", "serve"]
