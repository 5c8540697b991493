package wire

// What `sandboxd reach` prints. A failure of the program itself is neither.
const (
	Reached    = "reached\n"
	NotReached = "not reached\n"
)
