package mcp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"net/http"
	"slices"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// Model vendors refuse an image of over 5 MB in base 64 or 8,000 pixels a side, and with it the rest of the conversation.
const (
	maxImage     = 3_750_000
	maxImageSide = 8000
	// imageHead is how much of a file tells its type, and that it is not text.
	imageHead = 32
)

var errLargeImage = errors.New("the image is too large")

// imageOrText keeps a file that is an image, and passes any other on.
type imageOrText struct {
	text io.Writer
	// kind is the image's media type.
	kind    string
	data    []byte
	decided bool
}

func (f *imageOrText) Write(p []byte) (int, error) {
	if f.decided && f.kind == "" {
		return f.text.Write(p)
	}
	if f.data = append(f.data, p...); len(f.data) > maxImage {
		return 0, errLargeImage
	}
	if len(f.data) < imageHead {
		return len(p), nil
	}
	return len(p), f.decide()
}

// decide must also be called at the end, for a short file.
func (f *imageOrText) decide() (err error) {
	if f.decided {
		return nil
	}
	f.decided = true
	kind := http.DetectContentType(f.data)
	// A text may well start with GIF89a.
	isBinary := slices.ContainsFunc(f.data[:min(len(f.data), imageHead)], func(b byte) bool { return b < '\t' || b > '~' })
	if isBinary && slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) {
		f.kind = kind
	} else {
		_, err = f.text.Write(f.data)
	}
	return err
}

// show adds the image to the result, and returns the text that goes with it.
func (f *imageOrText) show(in invocation, path string) (string, error) {
	size, err := f.dimensions()
	if err != nil {
		return "", fmt.Errorf("%s starts as %s does, but is damaged or not fully written: %w", path, f.kind, err)
	}
	if max(size.Width, size.Height) > maxImageSide {
		return "", largeImageError(path)
	}
	in.show(&sdk.ImageContent{Data: f.data, MIMEType: f.kind})
	return fmt.Sprintf("[%s: %s, %d by %d pixels, %s]", path, f.kind, size.Width, size.Height, plural(len(f.data), "byte")), nil
}

func largeImageError(path string) error {
	return fmt.Errorf("%s is too large an image to show: the limit is %.2f MB and %d pixels a side; make a smaller copy with the terminal tool", path, maxImage/1e6, maxImageSide)
}

func (f *imageOrText) dimensions() (image.Config, error) {
	switch data := bytes.NewReader(f.data); f.kind {
	case "image/png":
		if !bytes.Contains(f.data, []byte("IEND")) {
			return image.Config{}, io.ErrUnexpectedEOF
		}
		return png.DecodeConfig(data)
	case "image/jpeg":
		return jpeg.DecodeConfig(data)
	case "image/gif":
		return gif.DecodeConfig(data)
	}
	return webpDimensions(f.data)
}

// webpDimensions reads the first chunk, which is of one of three kinds: lossy, lossless or extended.
func webpDimensions(data []byte) (image.Config, error) {
	const header = 30
	if len(data) < 25 || int64(len(data)) < 8+int64(binary.LittleEndian.Uint32(data[4:])) {
		return image.Config{}, io.ErrUnexpectedEOF
	}
	var head [header + 4]byte
	copy(head[:], data)
	at := func(offset int) int { return int(binary.LittleEndian.Uint32(head[offset:])) }
	switch string(head[12:16]) {
	case "VP8 ":
		return image.Config{Width: at(26) & 0x3fff, Height: at(28) & 0x3fff}, nil
	case "VP8L":
		return image.Config{Width: at(21)&0x3fff + 1, Height: at(21)>>14&0x3fff + 1}, nil
	case "VP8X":
		return image.Config{Width: at(24)&0xffffff + 1, Height: at(27)&0xffffff + 1}, nil
	}
	return image.Config{}, errors.New("its first chunk is of no known kind")
}
