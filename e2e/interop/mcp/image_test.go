package mcp_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"os"
	"testing"

	protocol "github.com/mark3labs/mcp-go/mcp"

	"hermes-supervisor/internal/testutil/check"
)

func TestReadFileReturnsImages(t *testing.T) {
	f, c := connect(t)
	c.OK(t, "terminal", `{"command": "true"}`)
	put := func(data []byte) { check.Must(t, os.WriteFile(f.Workspace()+"/chart", data, 0o600)) }
	picture := image.NewGray(image.Rect(0, 0, 30, 20))
	var asPNG, asJPEG, asGIF, wide bytes.Buffer
	check.Must(t, png.Encode(&asPNG, picture))
	check.Must(t, jpeg.Encode(&asJPEG, picture, nil))
	check.Must(t, gif.Encode(&asGIF, picture, nil))
	check.Must(t, png.Encode(&wide, image.NewGray(image.Rect(0, 0, 8001, 1))))
	type file struct {
		kind string
		data []byte
	}
	files := []file{{"image/png", asPNG.Bytes()}, {"image/jpeg", asJPEG.Bytes()}, {"image/gif", asGIF.Bytes()}}
	for _, name := range []string{"lossy", "lossless", "extended"} { // libwebp wrote these.
		data, err := os.ReadFile("testdata/" + name + ".webp")
		check.Must(t, err)
		files = append(files, file{"image/webp", data})
	}
	const args = `{"path": "chart"}`
	for _, want := range files {
		put(want.data)
		result, err := c.CallTool(t.Context(), protocol.CallToolRequest{Params: protocol.CallToolParams{Name: "read_file", Arguments: json.RawMessage(args)}})
		check.Must(t, err)
		got, isImage := protocol.AsImageContent(result.Content[0])
		if !isImage {
			t.Fatalf("%s: %+v", want.kind, result)
		}
		check.Equal(t, got.MIMEType, want.kind)
		check.Equal(t, got.Data, base64.StdEncoding.EncodeToString(want.data))
		check.Contains(t, protocol.GetTextFromContent(result.Content[1]), "30 by 20 pixels")
	}

	put(wide.Bytes())
	c.Fails(t, "read_file", args, "8000 pixels")
	put(append(bytes.Clone(asPNG.Bytes()), make([]byte, 3_750_000)...))
	c.Fails(t, "read_file", args, "3.75 MB", "smaller copy")
	put(asPNG.Bytes()[:50])
	c.Fails(t, "read_file", args, "damaged")
	put([]byte("GIF89a is a format\n"))
	c.OK(t, "read_file", args, "1\tGIF89a is a format")
}
