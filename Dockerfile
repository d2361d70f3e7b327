# One replica of `trimtab serve`. docs/team.md explains how to run it.
FROM python:3.13-slim
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[server]" && rm -r /source && useradd --create-home trimtab
USER trimtab
EXPOSE 8746
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8746/readyz')"]
ENTRYPOINT ["trimtab", "serve", "--host", "0.0.0.0"]
