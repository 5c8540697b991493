package wire

// Where sandboxd serves a sandbox that has no network device. The proxy's port is one that no
// usual server wants.
const (
	ResolverAddress = "127.0.0.53"
	ProxyAddress    = ResolverAddress + ":15380"
)

// ProxyEnv returns the variables that lead programs to the proxy. ALL_PROXY is not the SOCKS one,
// because some HTTP libraries refuse to start with that unless an extra package is installed.
func ProxyEnv() []string {
	const proxy, socks, own = "http://" + ProxyAddress, "socks5h://" + ProxyAddress, "localhost,.localhost,127.0.0.1,0.0.0.0,::1"
	return []string{
		"HTTP_PROXY=" + proxy, "HTTPS_PROXY=" + proxy, "ALL_PROXY=" + proxy, "SOCKS_PROXY=" + socks, "NO_PROXY=" + own,
		"http_proxy=" + proxy, "https_proxy=" + proxy, "all_proxy=" + proxy, "socks_proxy=" + socks, "no_proxy=" + own,
	}
}
