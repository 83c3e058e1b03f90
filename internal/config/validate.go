package config

import (
	"maps"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/redact"
)

// A server's name stands before "__" in a tool's name and before "/" in a
// resource, so neither may be ambiguous.
var serverNameSyntax = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*(_[A-Za-z0-9.-]+)*$`)

// maxApprovalExpiry is how long the buckets keep an approval and the record of its use.
const maxApprovalExpiry = 7 * 24 * time.Hour

// minRetention is more than any number of months that is mistaken for minutes.
const minRetention = 6 * time.Hour

// roomForTool is the length of tool name that a server's name should leave room for.
const roomForTool = 32

// validate checks what no single value shows. Its messages never quote a value
// that a variable may have filled with a secret.
func (s *source) validate(c *Config) {
	s.checkListener("gateway", c.Gateway.Listener)
	s.checkOrigins("gateway.allowed_origins", c.Gateway.AllowedOrigins)
	s.checkListener("recorder", c.Recorder.Listener)
	s.checkClientTLS("nats.tls", c.NATS.TLS)
	if c.NATS.Replicas > 5 {
		s.fail("nats.replicas", "JetStream keeps at most 5 copies; use 1, 3 or 5")
	}
	if c.Postgres.MaintenanceURL != "" {
		s.require("postgres.url", c.Postgres.URL)
	}
	for name, server := range c.Servers {
		s.checkServer(name, server)
		if server.AsPrincipal() {
			s.checkExchange(join("mcp_servers", name), server, c.OIDC.Agents)
		}
	}
	for name, provider := range c.ModelProviders {
		path := join("model_providers", name)
		if !serverNameSyntax.MatchString(name) {
			s.fail(path, `the name is part of a URL; use letters, digits, "-", "." and single "_"`)
		}
		s.require(path+".api", provider.API)
		s.requireURL(path+".url", provider.URL)
		if !httpguts.ValidHeaderFieldValue(provider.APIKey) {
			s.fail(path+".api_key", "cannot be sent in a header; look for a line break in its value")
		}
		s.checkHeaders(path+".headers", provider.Headers)
		s.checkClientTLS(path+".tls", provider.TLS)
	}
	if c.Approvals.Expiry > maxApprovalExpiry {
		s.fail("approvals.expiry", "an approval lasts at most 7 days; write 168h or less")
	}
	if c.Webhook != nil {
		s.requireURL("webhook.url", c.Webhook.URL)
		s.require("webhook.secret", c.Webhook.Secret)
	}
	for name, alert := range c.Alerts {
		s.checkAlert(join("alerts", name), alert)
	}
	for name, feed := range c.Feeds {
		s.checkFeed(join("feeds", name), feed)
	}
	for i, path := range c.Redaction.Paths {
		if _, err := redact.ParsePath(path); err != nil {
			s.fail(index("redaction.paths", i), "%v", err)
		}
	}
	s.checkOIDC(c.OIDC)
	s.checkWitnesses(c.Signing.Witnesses)
	s.checkURL("tracing.endpoint", c.Tracing.Endpoint)
	s.checkHeaders("tracing.headers", c.Tracing.Headers)
	if c.Tracing.SampleRatio > 1 {
		s.fail("tracing.sample_ratio", "write a share from 0 to 1")
	}
	for path, kept := range map[string]time.Duration{"retention.payloads": c.Retention.Payloads, "retention.events": c.Retention.Events} {
		if kept > 0 && kept < minRetention {
			s.fail(path, "keep at least 6h; m is minutes, so write six months as 180d")
		}
	}
	s.checkArchive(c.Archive)
	if r := c.Retention; r.Events > 0 && r.Payloads > r.Events {
		s.fail("retention.payloads", "a payload leaves with its event; make this no longer than retention.events")
	}
}

func (s *source) require(path, value string) {
	if value == "" && !s.unset[path] {
		s.fail(path, "is missing or empty; give it a value")
	}
}

func (s *source) requireURL(path, value string) {
	s.require(path, value)
	s.checkURL(path, value)
}

func (s *source) checkURL(path, value string) {
	if value == "" || s.unset[path] {
		return
	}
	if u, err := url.Parse(value); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		s.fail(path, "write a whole URL that starts with https:// or http://")
	} else if _, err := strconv.ParseUint(u.Port(), 10, 16); err != nil && u.Port() != "" {
		s.fail(path, "write a port of at most 65535")
	}
}

func (s *source) checkHeaders(path string, headers map[string]string) {
	for name, value := range headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			s.fail(join(path, name), "is not a valid HTTP header; look for a space in its name or a line break in its value")
		}
	}
}

func (s *source) checkClientTLS(path string, t *ClientTLS) {
	if t != nil && (t.CertFile == "") != (t.KeyFile == "") {
		s.fail(path, "give cert_file and key_file together")
	}
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

func (s *source) checkListener(path string, l Listener) {
	_, port, err := net.SplitHostPort(l.Listen)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil && !s.unset[path+".listen"] {
		s.fail(path+".listen", `write a host and port, such as "127.0.0.1:7470"`)
	}
	if l.TLS != nil {
		s.require(path+".tls.cert_file", l.TLS.CertFile)
		s.require(path+".tls.key_file", l.TLS.KeyFile)
	}
	s.checkURL(path+".public_url", l.PublicURL)
}

// checkOrigins also spells each origin as a browser sends it.
func (s *source) checkOrigins(path string, origins []string) {
	for i, origin := range origins {
		at := index(path, i)
		if u, err := url.Parse(origin); err == nil && u.Scheme != "" && u.Host != "" && strings.Trim(u.Path, "/") == "" {
			origins[i] = strings.ToLower(u.Scheme + "://" + u.Host)
		} else if !s.unset[at] {
			s.fail(at, `write an origin without a path, such as "https://app.example.com"`)
		}
	}
}

func (s *source) checkServer(name string, server Server) {
	path := join("mcp_servers", name)
	if !serverNameSyntax.MatchString(name) {
		s.fail(path, `use letters, digits, "-", "." and single "_" inside a server's name, since tools are named server__tool`)
	} else if left := 64 - len(name+event.ToolSeparator); left < roomForTool {
		s.warn(path, "a tool name over %d characters will pass the 64 that model providers accept; shorten the server's name", max(left, 0))
	}
	kind, foreign := "url", []string{"args", "env", "cwd", "confine"}
	if server.Command != "" {
		kind, foreign = "command", []string{"headers", "oauth", "tls"}
	}
	if (server.Command == "") == (server.URL == "") {
		s.fail(path, "give either a command to start or a url to reach")
		return
	}
	if (server.Command != "") != (server.Transport == TransportStdio) {
		s.fail(path+".transport", "does not suit a server with a %s; remove it", kind)
	}
	owners := []string{path}
	for agent, override := range server.Agents {
		at := join(path+".agents", agent)
		owners = append(owners, at)
		s.checkHeaders(at+".headers", override.Headers)
	}
	for _, owner := range owners {
		for _, key := range foreign {
			if s.has(join(owner, key)) {
				s.fail(join(owner, key), "has no effect on a server with a %s; remove it", kind)
			}
		}
	}
	if len(server.Agents) > 0 && server.Isolation != IsolationAgent && !s.unset[path+".isolation"] {
		s.fail(path+".agents", "has no effect on a shared server; remove `isolation: shared`")
	}
	s.checkURL(path+".url", server.URL)
	s.checkHeaders(path+".headers", server.Headers)
	s.checkClientTLS(path+".tls", server.TLS)
	if o := server.OAuth; server.NeedsLogin() && o.TokenURL != "" {
		s.fail(path+".oauth.token_url", "`flightrec login` finds the issuer from the server; remove it")
	} else if o != nil && !server.NeedsLogin() {
		s.requireURL(path+".oauth.token_url", o.TokenURL)
		s.require(path+".oauth.client_id", o.ClientID)
		s.require(path+".oauth.client_secret", o.ClientSecret)
	}
}

func (s *source) checkOIDC(o OIDC) {
	if o.Agents != nil {
		s.checkAgentIssuer(*o.Agents)
	}
	if o.Users == nil {
		return
	}
	s.checkIssuer("oidc.users", o.Users.Issuer)
	for _, group := range slices.Sorted(maps.Keys(o.Users.GroupOwners)) {
		path := join("oidc.users.group_owners", group)
		s.checkBound(path, o.Users.GroupOwners[group])
		if _, known := o.Users.GroupScopes[group]; !known { // A typo here would leave a team unbounded.
			s.fail(path, "%s; list the group in group_scopes too, with [] if it gives no scope", unknown("group", group, slices.Sorted(maps.Keys(o.Users.GroupScopes))))
		}
	}
	if o.Agents != nil && o.Agents.Issuer.Issuer == o.Users.Issuer.Issuer &&
		slices.Contains([]string{o.Users.Audience, o.Users.ClientID}, o.Agents.Audience) {
		s.fail("oidc.agents.audience", "a user's token would also be an agent's; give agents an audience of their own")
	}
}

func (s *source) checkIssuer(path string, i Issuer) {
	s.requireURL(path+".issuer", i.Issuer)
	s.require(path+".audience", i.Audience)
	s.checkClientTLS(path+".tls", i.TLS)
	s.checkKeySource(path+".issuer", i.Issuer)
}

func (s *source) checkKeySource(path, address string) {
	if u, err := url.Parse(address); err == nil && u.Scheme == "http" && !isLoopback(u.Hostname()) {
		s.fail(path, "use https://, or anyone on the network could supply the signing keys")
	}
}
