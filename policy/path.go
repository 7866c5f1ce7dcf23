package policy

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"mcplimit/internal/glob"
	"mcplimit/policy/conf"
	"mcplimit/policy/identity"
)

var (
	pathParameters = regexp.MustCompile(`;[^/]*`)
	encodedSlashes = strings.NewReplacer("%2f", "%252f", "%2F", "%252F")
	httpMethod     = regexp.MustCompile(`^[A-Z]+$`)
)

// readings returns the paths that servers may take a request target for. The
// first is the most generous. Others follow only where being generous, such as
// resolving an encoded "/..", could lead out of a path that a rule covers.
func readings(target string) []string {
	if i := strings.IndexAny(target, "?#"); i >= 0 {
		target = target[:i]
	}
	generous := strings.ReplaceAll(strings.ToLower(identity.Unescape(target)), `\`, "/")
	if strings.Contains(generous, ";") {
		generous = pathParameters.ReplaceAllString(generous, "")
	}
	if generous = clean(generous); generous == target {
		return []string{generous}
	}
	literal := strings.ToLower(identity.Unescape(encodedSlashes.Replace(target)))
	all := slices.Compact([]string{generous, clean(literal)})
	if strings.Contains(literal, "/..") {
		all = append(all, literal)
	}
	return all
}

func clean(p string) string {
	if !strings.HasPrefix(p, "/") {
		p = "/" + p
	}
	return path.Clean(p)
}

// readPath reads a path as a policy writes it.
func readPath(n conf.Node, text string) string {
	if !strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "*") || strings.ContainsAny(text, "? ,") {
		n.Errorf("%q is not a path; write one that begins with /, without host or query, and several as [/a, /b]", text)
	}
	if text[0] == '*' {
		return readings(text)[0][1:]
	}
	return readings(text)[0]
}

// pathPattern selects plain HTTP requests, as in "POST /auth/*".
type pathPattern struct {
	method string // "" for any
	path   glob.Glob
}

func readPathPattern(n conf.Node) pathPattern {
	words := strings.Fields(n.Text())
	if len(words) == 0 {
		return pathPattern{path: glob.New("")}
	}
	var method string
	if len(words) > 1 && httpMethod.MatchString(strings.ToUpper(words[0])) {
		method, words = strings.ToUpper(words[0]), words[1:]
	}
	text := strings.Join(words, " ")
	if strings.ContainsAny(text, "{}") {
		n.Errorf("only endpoints take {names}; use * here")
	}
	return pathPattern{method, glob.New(readPath(n, text))}
}

func (p pathPattern) String() string { return strings.TrimPrefix(p.method+" "+p.path.String(), " ") }

func (p pathPattern) match(method, path string) bool {
	return p.takes(method) && (p.path.Match(path) || p.path.Match(path+"/"))
}

// takes lets GET stand for HEAD too, since servers run the same handler.
func (p pathPattern) takes(method string) bool {
	return p.method == "" || strings.EqualFold(p.method, method) || p.method == "GET" && method == "HEAD"
}

func (p pathPattern) covers(other pathPattern) bool {
	return p.match(other.method, other.path.String())
}

func (p pathPattern) overlaps(other pathPattern) bool {
	return (p.takes(other.method) || other.takes(p.method)) && p.path.Overlaps(other.path) || p.covers(other) || other.covers(p)
}
