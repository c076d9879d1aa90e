FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY requirements/team.txt ./
RUN python -m venv /opt/shimtap && /opt/shimtap/bin/pip install --no-cache-dir --no-deps -r team.txt
COPY pyproject.toml README.md LICENSE ./
COPY shims shims
COPY proxy proxy
COPY shimtap shimtap
RUN /opt/shimtap/bin/pip install --no-cache-dir --no-deps . && /opt/shimtap/bin/pip check

FROM python:3.11-slim-bookworm
COPY --from=build /opt/shimtap /opt/shimtap
RUN install -d -m 700 -o 1000 -g 1000 /traces
ENV PATH=/opt/shimtap/bin:$PATH HOME=/traces SHIMTAP_DB=/traces/traces.db SHIMTAP_HOST=0.0.0.0 SHIMTAP_PORT=8787
USER 1000:1000
WORKDIR /traces
VOLUME /traces
EXPOSE 8787
# Not urllib, which would obey HTTP_PROXY.
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['SHIMTAP_PORT'])); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["shimtap"]
CMD ["serve"]
