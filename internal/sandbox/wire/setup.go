package wire

import "strconv"

// The files in sandboxd's folder through which a backend has a container set up at each start.
const (
	// SetupName holds a Setup as JSON.
	SetupName = "setup.json"
	// SetupDoneName is where sandboxd notes the start for which it has done the Setup.
	SetupDoneName = "setup.done"
)

// Setup is what sandboxd does before a container's first command.
type Setup struct {
	// Fill lists tmpfs mounts that hide files of the image. SetupArchive names the tar for each.
	Fill []string `json:"fill,omitempty"`
	// UserFills leaves Fill to the container's user, since root may be unable to give files away there.
	UserFills bool `json:"user_fills,omitempty"`
	// Open lists folders that every user is to write to.
	Open []string `json:"open,omitempty"`
	// Account is added to /etc/passwd and /etc/group, where those lack its ids.
	Account *Account `json:"account,omitempty"`
	// TrustGit makes git accept a repository whoever owns it.
	TrustGit bool `json:"trust_git,omitempty"`
}

// Account is a user of a container.
type Account struct {
	UID  int    `json:"uid"`
	GID  int    `json:"gid"`
	Home string `json:"home"`
}

// SetupArchive names the tar for Setup.Fill[i].
func SetupArchive(i int) string { return "setup." + strconv.Itoa(i) + ".tar" }
