package paths

// These are the paths that scripts written for s6-overlay expect.
const (
	// S6Commands holds a link to S6Tools under each command's name.
	S6Commands = "/command"
	// S6Tools is the name of the program behind those links.
	S6Tools = "s6tools"
	// S6Scan has a folder, or a link to one, for each service.
	S6Scan = "/run/service"
	// S6Environment has a file for each of the container's variables.
	S6Environment = "/run/s6/container_environment"
	// S6Halt is the program that stops the container.
	S6Halt = "/run/s6/basedir/bin/halt"
	// S6ExitCode is the file in which a script leaves the container's exit code.
	S6ExitCode = "/run/s6-linux-init-container-results/exitcode"
	// S6Workdir is the file that names the container's working folder.
	S6Workdir = "/run/s6/workdir"
	// S6Package is where s6-overlay keeps its own files. It is a link to a folder that has the version in its name.
	S6Package = "/package/admin/s6-overlay"
	// S6LegacyCopies and S6RCCopies hold the working folders of services.d and of s6-rc.d.
	S6LegacyCopies = "/run/s6/legacy-services"
	S6RCCopies     = "/run/s6-rc/servicedirs"
)

// LoggerService names the service that runs the log/run of a service folder.
func LoggerService(service string) string { return service + "-log" }
