package wire

// The operations for checkpoints. Their streams are those of package filetree.
const (
	// OpSurvey sends a Survey as an Entry.
	OpSurvey Op = "survey"
	// OpScan takes the files that the client has, and sends the whole tree with the content of the others.
	OpScan Op = "scan"
	// OpApply takes changes to the tree, and sends an Applied as an Entry.
	OpApply Op = "apply"
)

// Tree says which of a sandbox's files a checkpoint holds.
type Tree struct {
	// Workspace and Home may begin with "~".
	Workspace Exact `json:"workspace"`
	Home      Exact `json:"home"`
	// UserMounts are where the user has mounted something. A folder that is in one is left out.
	UserMounts []Exact `json:"user_mounts,omitempty"`

	// Fingerprint asks OpSurvey for Survey.Fingerprint.
	Fingerprint bool `json:"fingerprint,omitempty"`
	// Temporary is the name under which OpApply writes a file before it replaces the old one.
	Temporary string `json:"temporary,omitempty"`
	// FormerWorkspace is where the workspace was when the shell's state that OpApply gets was saved.
	FormerWorkspace Exact `json:"former_workspace,omitempty"`
}

// Survey says where a Tree is.
type Survey struct {
	// Roots maps each name at the top of the tree to its folder. One that lies in another is missing.
	Roots map[string]Exact `json:"roots"`
	// Cwd and Home are where a relative path and "~" start.
	Cwd  Exact `json:"cwd"`
	Home Exact `json:"home"`
	// Fingerprint changes whenever a file does on the container's own file system, outside the tree.
	Fingerprint string `json:"fingerprint,omitempty"`
}

// Applied says what OpApply could not do.
type Applied struct {
	// Failed counts the paths that are not as they should be, and Problems describes the first few.
	Failed   int      `json:"failed,omitempty"`
	Problems []string `json:"problems,omitempty"`
	// Unowned counts the paths that could not be given to their owner.
	Unowned int `json:"unowned,omitempty"`
}
