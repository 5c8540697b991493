package wire

// MountsName is the file in sandboxd's folder that holds Mounts as JSON. A backend writes it before each start.
const MountsName = "mounts.json"

// Confirmed is what `sandboxd confirm` prints when all is well.
const Confirmed = "confirmed"

// Mounts is what sandboxd checks before it does anything else, and the links that it then makes.
type Mounts struct {
	Expected []Mount `json:"expected,omitempty"`
	Links    []Link  `json:"links,omitempty"`
}

// Mount says which file or folder must be mounted At a path: the one with this device and inode or,
// with an Anchor, the one that lies Below that folder. Target names it for people.
type Mount struct {
	Target string `json:"target"`
	At     string `json:"at"`
	Device uint64 `json:"device,omitempty"`
	Inode  uint64 `json:"inode,omitempty"`
	Anchor string `json:"anchor,omitempty"`
	Below  string `json:"below,omitempty"`
}

// Link leads from Path To a mount. With Merge, Path is a folder that has a link to each of the mount's entries.
type Link struct {
	Path  string `json:"path"`
	To    string `json:"to"`
	Merge bool   `json:"merge,omitempty"`
}

// SharedFlag goes before each folder that an isolated agent can reach too, after `sandboxd keep` and `attach`. They
// start a server whose commands get no unix socket there. It is no part of Mounts, since a command can rewrite that file.
const SharedFlag = "--shared="
