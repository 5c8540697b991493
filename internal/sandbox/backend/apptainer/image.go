package apptainer

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/lifecycle"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/safefile"
)

func isRemote(image string) bool { return strings.Contains(image, "://") && !filepath.IsAbs(image) }

// imageOf returns a name with a scheme, or an absolute path.
func imageOf(s settings.Settings) string {
	image := s.ApptainerImage
	switch rest, inHome := strings.CutPrefix(image, "~/"); {
	case image == "":
		return "docker://" + s.Image
	case isRemote(image), filepath.IsAbs(image):
		return image
	case inHome:
		if _, err := os.Stat(filepath.Join(s.Home(), rest)); err != nil && os.Getenv("HOME") != "" {
			return filepath.Join(os.Getenv("HOME"), rest)
		}
		image = rest
	}
	return filepath.Join(s.Home(), image)
}

func checkImage(s settings.Settings) error {
	if image := imageOf(s); !isRemote(image) {
		if _, err := os.Stat(image); err != nil {
			return s.Errorf("singularity_image", "%w; name a SIF file, a folder, or an image in a registry as docker://NAME", err)
		}
	}
	return nil
}

// localImage returns the path of the image. One in a registry is pulled once for the profile, so a sandbox
// starts again with no network.
func (h *host) localImage(ctx context.Context, s settings.Settings, report func(sandbox.Event)) (string, error) {
	image := imageOf(s)
	if err := checkImage(s); err != nil {
		return "", sandbox.Errorf(sandbox.CodeNoImage, "%w", err)
	} else if !isRemote(image) {
		return image, nil
	}
	unlock, err := lifecycle.Lock(ctx, h.profile.Volume, h.profile.Name, image)
	if err != nil {
		return "", err
	}
	defer unlock()
	file := filepath.Join(h.stateDir(), "images", naming.Hash(image)+".sif")
	if _, err := safefile.Stat(file); err == nil {
		return file, nil
	}
	if err := safefile.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return "", err
	}
	report(sandbox.Event{Kind: sandbox.EventProgress, Message: "pulling " + image + ", which may take minutes"})
	draft := file + ".draft"
	defer safefile.Remove(draft) //nolint:errcheck // The next pull overwrites a draft that stays.
	// A pull runs nothing of the image, and needs the proxy's and the registry's variables.
	if _, err := h.run(ctx, pullTimeout, os.Environ(), "pull", "--force", "--", draft, image); err != nil {
		return "", failed(sandbox.CodeNoImage, "pull "+image+", the sandbox's image (terminal.singularity_image)", err)
	}
	return file, safefile.Rename(draft, file)
}
