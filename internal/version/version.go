// Package version names the build.
package version

// Version is stamped in by the linker.
var Version = "dev"
