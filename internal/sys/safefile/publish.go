package safefile

import (
	"errors"
	"os"
)

// Publish replaces a run-time file at once, with one that all may read. It need not survive a power cut, and only its
// caller may write the folder.
func Publish(path string, data []byte) error {
	draft := path + ".new"
	if err := errors.Join(os.RemoveAll(draft), os.WriteFile(draft, data, 0o600), os.Chmod(draft, 0o644)); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// PublishFolder makes a run-time folder that all may enter, whatever the umask.
func PublishFolder(dir string) error {
	return errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755))
}
