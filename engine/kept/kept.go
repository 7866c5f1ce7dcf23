package kept

import (
	"context"
	"crypto/cipher"
	"encoding/binary"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"mcplimit/engine/fairshare"
	"mcplimit/internal/fit"
	"mcplimit/internal/rawjson"
	"mcplimit/store"
)

const format = 1

// chunkSize leaves room for the seal and for the store's own bytes within an allocation of 32 KiB.
const chunkSize = 32<<10 - 64

// ErrGone is returned for a result that has expired or never was, or that is not the caller's.
var ErrGone = errors.New("the result is not kept")

// Header says whose a kept result is, and what it holds.
type Header struct {
	Format int `json:"format"`
	// Holder says who may read the result: those whose own begins with it.
	Holder []byte `json:"holder"`
	// Method, Name and Arguments are those of the call that had the result, as far as they are known.
	Method    string `json:"method"`
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments,omitempty"`
	// Tab has the allowances that the parts count towards.
	Tab json.RawMessage `json:"tab,omitempty"`
	// Limits are the budgets of that call. A result that is kept whole, for its fragments, has none.
	Limits   []fit.Limit   `json:"limits,omitempty"`
	Sections []fit.Section `json:"sections"`
}

// Shelf is a store for kept results. It is safe for concurrent use.
type Shelf struct {
	// Store is nil if nothing can be kept.
	Store store.Keeper
	// Room is the most bytes of all kept results.
	Room int64
	// Readers has the requests that read the whole of a large result.
	Readers fairshare.Turns
}

// Keep stores the sections of a header for a time, and reports whether owner's share had room for them.
func (s *Shelf) Keep(now time.Time, t Ticket, h Header, owner store.Digest, keep time.Duration) (bool, error) {
	if s.Store == nil {
		return false, nil
	}
	h.Format = format
	head, err := json.Marshal(&h)
	if err != nil {
		return false, err
	}
	total := 0
	for i := range h.Sections {
		total += len(h.Sections[i].Text)
	}
	sealer, buffer := t.cipher(), make([]byte, 0, min(total, chunkSize))
	kept := store.Kept{ID: t.id(), Owner: owner, For: keep, Chunks: 1 + (total+chunkSize-1)/chunkSize}
	kept.Bytes = int64(len(head) + total + kept.Chunks*sealer.Overhead())
	kept.Chunk = func(i int) string {
		text := head
		if i > 0 {
			text = piece(buffer, h.Sections, (i-1)*chunkSize)
		}
		//nolint:gosec // Each result has a key of its own, under which no chunk's number comes twice.
		return rawjson.String(sealer.Seal(nil, nonce(sealer, i), text, nil))
	}
	return s.Store.Keep(context.Background(), now, &kept, s.Room)
}

// piece appends the chunk of the sections' texts that begins at an offset.
func piece(to []byte, sections []fit.Section, offset int) []byte {
	for i := 0; i < len(sections) && len(to) < chunkSize; i++ {
		text := sections[i].Text
		rest := text[min(offset, len(text)):]
		to = append(to, rest[:min(len(rest), chunkSize-len(to))]...)
		offset = max(offset-len(text), 0)
	}
	return to
}

func nonce(sealer cipher.AEAD, chunk int) []byte {
	nonce := make([]byte, sealer.NonceSize())
	binary.BigEndian.PutUint64(nonce, uint64(chunk)) //nolint:gosec // It is not negative.
	return nonce
}

// Result is a kept result of which the header has been read.
type Result struct {
	Header
	store  store.Keeper
	now    time.Time
	id     store.Digest
	sealer cipher.AEAD
}

// Open reads the header of a ticket's result, if that is kept for this holder.
func (s *Shelf) Open(now time.Time, t Ticket, holder string) (*Result, error) {
	if s.Store == nil {
		return nil, ErrGone
	}
	r := &Result{store: s.Store, now: now, id: t.id(), sealer: t.cipher()}
	head, err := r.unseal(0, 1)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(head, &r.Header)
	if err != nil || r.Format != format || !strings.HasPrefix(holder, string(r.Holder)) {
		return nil, ErrGone
	}
	return r, nil
}

// Bytes returns the size of all sections together.
func (h *Header) Bytes() (total int) {
	for i := range h.Sections {
		total += h.Sections[i].Bytes
	}
	return total
}

// Read returns length bytes of the text of the section with this index, from an offset.
func (r *Result) Read(section, offset, length int) (string, error) {
	if length == 0 {
		return "", nil
	}
	for i := range section {
		offset += r.Sections[i].Bytes
	}
	first, last := offset/chunkSize, (offset+length-1)/chunkSize
	text, err := r.unseal(1+first, 1+last-first)
	if err != nil {
		return "", err
	}
	return rawjson.String(text[offset-first*chunkSize:][:length]), nil
}

// unseal returns what some chunks hold, joined.
func (r *Result) unseal(first, count int) ([]byte, error) {
	chunks, err := r.store.Chunks(context.Background(), r.now, r.id, first, count)
	if err != nil {
		return nil, err
	}
	if chunks == nil {
		return nil, ErrGone
	}
	joined := make([]byte, 0, count*len(chunks[0]))
	for i, chunk := range chunks {
		joined, err = r.sealer.Open(joined, nonce(r.sealer, first+i), rawjson.Bytes(chunk), nil)
		if err != nil {
			return nil, ErrGone
		}
	}
	return joined, nil
}
