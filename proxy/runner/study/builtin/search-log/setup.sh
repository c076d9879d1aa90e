# Too long to read whole. /cart is asked most, and /search most often takes about 500 ms.
python3 - <<'PY' >access.log
paths = ["/cart", "/search", "/export", "/cart", "/login", "/cart", "/images"]
failing = {"/export": 11, "/cart": 53, "/login": 29}
for n in range(6000):
    path = paths[n % len(paths)]
    status = 404 if n % 17 == 0 else 200
    if path in failing and n % failing[path] == 0:
        status = (500, 502, 503)[n % 3]
    took = 500 + n % 4 if path == "/search" else 20 + n % 300
    print(f"{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02} GET {path} {status} {took}")
PY
