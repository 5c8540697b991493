package agents

import (
	"fmt"
	"os"
	"path/filepath"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/dotenv"
)

// ReadEnvFile reads an agent's env_file. PID 1 can read more than the agent, so it follows no link of the agent's
// out of the agent's home. The file is judged once it is open, when it can no longer be swapped.
func (s Start) ReadEnvFile() (map[string]string, error) {
	path := s.Process.EnvFile
	file, err := safefile.Open(path, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	opened := fmt.Sprintf("/proc/self/fd/%d", file.Fd())
	target, err := os.Readlink(opened)
	if err != nil {
		return nil, err
	}
	if inHome := s.Home != "" && paths.Within(s.Home, target); !inHome && target != filepath.Clean(path) && privilege.Writable(path, s.Process.User) {
		return nil, fmt.Errorf("%s is a link that leads out of the agent's home, and isolation is on; put the file itself there", path)
	}
	data, err := safefile.Read(opened)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	values, err := dotenv.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s, %w", path, err)
	}
	return values, nil
}
