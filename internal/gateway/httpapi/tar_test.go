package httpapi_test

import (
	"os"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func TestFoldersTravelAsTheTarProgramWritesThem(t *testing.T) {
	f, ctx := start(t), t.Context()
	f.Sh(t, `mkdir -p src/empty; head -c 300000 /dev/urandom >'src/a b'; chmod 750 'src/a b'; ln -s 'a b' src/link; tar -cf plain src; tar -czf gzipped src`)
	read := func(name string) string {
		data, err := os.ReadFile(f.Workspace() + "/" + name)
		check.Must(t, err)
		return string(data)
	}
	for _, kind := range []string{"plain", "gzipped"} {
		f.Do(ctx, "PUT /v1/tar?task=t&path=in/"+kind, read(kind)).Is(t, 204)
		answer := f.Do(ctx, "GET /v1/tar?task=t&path=in/"+kind+"/src", "")
		check.Equal(t, answer.Header.Get("Content-Type"), "application/x-tar")
		check.Must(t, os.WriteFile(f.Workspace()+"/back", []byte(answer.Is(t, 200)), 0o600))
		check.Equal(t, f.Sh(t, `rm -rf out; mkdir out; tar -xpf back -C out && diff -r src out/src && stat -c %a 'out/src/a b' && readlink out/src/link`), "750\na b")

		f.Do(ctx, "PUT /v1/tar?path=cut", read(kind)[:100_000]).Refuses(t, 400, sandbox.CodeInvalid, "archive")
		f.Sh(t, `test ! -e 'cut/src/a b'`)
	}
	f.Do(ctx, "PUT /v1/tar?path=x", "").Refuses(t, 400, sandbox.CodeInvalid, "empty")
	f.Do(ctx, "PUT /v1/tar?path=x", "no archive").Refuses(t, 400, sandbox.CodeInvalid, "tar archive")
	f.Do(ctx, "GET /v1/tar?path=nowhere", "").Refuses(t, 404, sandbox.CodeNotFound)
	f.Do(ctx, "GET /v1/tar", "").Refuses(t, 400, sandbox.CodeInvalid, "path")
}
