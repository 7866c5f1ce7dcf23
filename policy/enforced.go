package policy

import "mcplimit/policy/conf"

// ReadEnforced is ReadFile for the policy as it would be without any shadow.
// shadowed reports whether it has some.
func ReadEnforced(path string) (p *Policy, shadowed bool, problems conf.Problems, err error) {
	text, err := readText(path)
	if err != nil {
		return nil, false, nil, err
	}
	if p, problems = Parse(path, text); p == nil {
		return nil, false, problems, nil
	}
	if shadowed = p.Shadow; shadowed { // it has turned these sections off
		_, root := conf.Read(path, text)
		f := root.Entries()
		p.Shadow, p.Report, p.Catalog = false, readReport(f.Get("report")), readCatalog(f.Get("catalog"))
	}
	for _, r := range p.Rules {
		for _, l := range r.Limits() {
			shadowed, l.Shadow = shadowed || l.Shadow, false
		}
	}
	p.summarize()
	return p, shadowed, problems, nil
}
