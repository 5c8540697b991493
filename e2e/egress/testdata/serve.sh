#!/bin/bash
# Fills /site with a git repository and one package of each kind, and then serves SSH.
set -euo pipefail
cd "$(mktemp -d)"

git init -q --bare -b main /site/repo.git
git -C /site/repo.git config http.receivepack true
git init -q -b main work
head -c 3000000 /dev/urandom >work/data
git -C work add data
git -C work -c user.name=Test -c user.email=test@example.com commit -qm first
git -C work push -q /site/repo.git main

mkdir -p python/greet-1.0.dist-info /site/simple/greet
echo 'print("greetings from pip")' >python/greet.py
printf 'Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n' >python/greet-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >python/greet-1.0.dist-info/WHEEL
touch python/greet-1.0.dist-info/RECORD
python3 -m zipfile -c /site/simple/greet/greet-1.0-py3-none-any.whl python/*

mkdir -p package /site/npm
echo '{"name": "greet", "version": "1.0.0"}' >package/package.json
echo 'console.log("greetings from npm")' >package/index.js
tar -czf /site/npm/greet.tgz package
cat >/site/npm/greet <<END
{"name": "greet", "dist-tags": {"latest": "1.0.0"},
 "versions": {"1.0.0": {"name": "greet", "version": "1.0.0", "dist": {"tarball": "https://packages.example.test/npm/greet.tgz"}}}}
END

mkdir -p deb/DEBIAN deb/usr/share /site/apt
printf 'Package: greet\nVersion: 1.0\nArchitecture: all\nMaintainer: Test <test@example.com>\nDescription: A greeting\n' >deb/DEBIAN/control
echo 'greetings from apt' >deb/usr/share/greet
dpkg-deb --build deb /site/apt/greet.deb >/dev/null
{
	cat deb/DEBIAN/control
	printf 'Filename: greet.deb\nSize: %s\nSHA256: %.64s\n' "$(stat -c %s /site/apt/greet.deb)" "$(sha256sum /site/apt/greet.deb)"
} >/site/apt/Packages

versions=/site/go/example.test/greet/@v
mkdir -p example.test/greet@v1.0.0 "$versions"
echo 'module example.test/greet' | tee example.test/greet@v1.0.0/go.mod >"$versions/v1.0.0.mod"
echo '{"Version": "v1.0.0"}' >"$versions/v1.0.0.info"
python3 -c 'import sys, zipfile; zipfile.ZipFile(sys.argv[1], "w").write(sys.argv[2])' "$versions/v1.0.0.zip" example.test/greet@v1.0.0/go.mod

ssh-keygen -q -t ed25519 -N '' -f /site/key
install -D -m 600 /site/key.pub /root/.ssh/authorized_keys
mkdir -p /run/sshd
exec /usr/sbin/sshd -D -e
