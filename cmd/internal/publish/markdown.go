package publish

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"mcplimit/internal/markdown"
)

// Markdown returns the page.
func (p *Page) Markdown() string {
	blocks := []string{"# " + markdown.Text(p.Title), p.introduction()}
	for _, s := range p.Sections {
		blocks = append(blocks, "## "+s.Title, strings.Join(s.About, " "))
		if s.Rules != nil {
			blocks = append(blocks, p.table(s.Rules)...)
		}
	}
	if len(p.Refusals) > 0 {
		blocks = append(blocks, "## Refusals", "These are the replies as they are sent, with the JSON indented. "+
			"Names, numbers, times and the `id` are those of an example; yours will differ. "+
			"From MCP 2026-07-28 on, a `result` also has `\"resultType\": \"complete\"`. "+
			"Once a stream has begun there can be no other HTTP status, so a refusal then comes as a tool error or a JSON-RPC error.")
	}
	for i, r := range p.Refusals {
		blocks = append(blocks, "### "+p.heading(i+1), r.example(), markdown.Block("http", r.wire()))
	}
	for i, block := range blocks {
		blocks[i] = strings.TrimSuffix(block, "\n")
	}
	return strings.Join(slices.DeleteFunc(blocks, func(block string) bool { return block == "" }), "\n\n") + "\n"
}

func (p *Page) introduction() string {
	var sentences []string
	if len(p.Refusals) > 0 {
		sentences = append(sentences, "Every limit that fits a call applies to it, and a call that is refused before it runs is not counted.",
			"Where a limit has several rows, the first that fits applies. The tools of one limit share its count, unless it is counted per tool.",
			"In a name, `*` stands for any characters.")
	} else if !p.Partial {
		sentences = append(sentences, "No call is limited at present.")
	}
	if p.Partial {
		sentences = append(sentences, "Some callers and tools have limits of their own, which are not listed here.")
	}
	return strings.Join(sentences, " ")
}

// table returns the rules' table, and a list of the notes that hold for all the rows of a rule.
func (p *Page) table(rules []Rule) []string {
	var rows [][]string
	var notes []string
	owners := map[string][]string{}
	for _, r := range rules {
		name, per := markdown.Code(r.Name), capital(r.Per)
		for _, note := range r.Rows[0].Notes {
			if r.everyRowHas(note) {
				if owners[note] == nil {
					notes = append(notes, note)
				}
				owners[note] = append(owners[note], name)
			}
		}
		for _, row := range r.Rows {
			own := slices.DeleteFunc(slices.Clone(row.Notes), func(note string) bool { return slices.Contains(owners[note], markdown.Code(r.Name)) })
			rows = append(rows, []string{name, row.Requests, row.Callers, row.Limit, per, strings.Join(own, " "), p.links(row.Refusals)})
			name = ""
		}
	}
	for i, note := range notes {
		notes[i] = "- " + strings.Join(owners[note], ", ") + ": " + note
	}
	return []string{markdown.Table([]string{"Name", "Applies to", "For", "Limit", "Counted per", "Details", "Refusal"}, rows), strings.Join(notes, "\n")}
}

func (r *Rule) everyRowHas(note string) bool {
	return !slices.ContainsFunc(r.Rows, func(row Row) bool { return !slices.Contains(row.Notes, note) })
}

func (p *Page) heading(place int) string {
	return fmt.Sprintf("%d. %s", place, p.Refusals[place-1].Cause)
}

var notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)

func (p *Page) links(places []int) string {
	links := make([]string, len(places))
	for i, place := range places {
		anchor := strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(p.heading(place)), ""), " ", "-")
		links[i] = fmt.Sprintf("[%d](#%s)", place, anchor)
	}
	return strings.Join(links, ", ")
}

func (r *Refusal) example() string {
	request := "a plain HTTP request"
	if r.Tool != "" {
		request = "a call of " + markdown.Code(r.Tool)
	} else if r.Method != "" {
		request = markdown.Code(r.Method)
	}
	return fmt.Sprintf("For %s, under %s:", request, markdown.Code(r.Rule))
}

func (r *Refusal) wire() string {
	body := r.Body
	if indented := new(bytes.Buffer); json.Indent(indented, []byte(body), "", "  ") == nil {
		body = indented.String()
	}
	return fmt.Sprintf("HTTP/1.1 %d %s\n%s\n\n%s", r.Status, http.StatusText(r.Status), strings.Join(r.Headers, "\n"), body)
}
