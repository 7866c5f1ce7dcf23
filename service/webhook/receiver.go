package webhook

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// SecretVariable holds the signing secret, or several with spaces between them while one replaces another.
// There is no flag for it, since other users can see a command line.
const SecretVariable = "MCPLIMIT_WEBHOOK_SECRET" //nolint:gosec // the name, and not the secret

// postWithin is how long a receiver has to answer. Standard Webhooks recommends 15 to 30 seconds.
const postWithin = 15 * time.Second

// leastKeySize is the shortest key that Standard Webhooks allows, in bytes.
const leastKeySize = 24

// longestRetryAfter keeps a receiver's mistake from holding an event back for days.
const longestRetryAfter = time.Hour

// Receiver is where events are posted.
type Receiver struct {
	url     *url.URL
	signers []*standardwebhooks.Webhook
	client  *http.Client
}

// ParseURL reads a receiver's address. No error repeats it, since it may hold a token.
func ParseURL(address string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("write an http or https URL, such as https://billing.example.com/events")
	}
	return u, nil
}

// NewReceiver returns the receiver at an address, whose events are signed with each of the secrets.
func NewReceiver(u *url.URL, secrets string) (*Receiver, error) {
	signers, err := parseSecrets(secrets)
	if err != nil {
		return nil, fmt.Errorf("%w; make one with: echo whsec_$(openssl rand -base64 32)", err)
	}
	// A redirect is a failure: events go only to the address that the operator gave.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Receiver{u, signers, &http.Client{Timeout: postWithin, CheckRedirect: stay}}, nil
}

func parseSecrets(secrets string) (signers []*standardwebhooks.Webhook, _ error) {
	for secret := range strings.FieldsSeq(secrets) {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		if err != nil {
			return nil, errors.New(SecretVariable + " is not base64, with or without whsec_ before it")
		}
		if len(key) < leastKeySize {
			return nil, fmt.Errorf("%s has a key of %d bytes, and needs at least %d", SecretVariable, len(key), leastKeySize)
		}
		signer, _ := standardwebhooks.NewWebhookRaw(key) // It refuses only an empty key.
		signers = append(signers, signer)
	}
	if signers == nil {
		return nil, errors.New("events are signed, so set " + SecretVariable)
	}
	return signers, nil
}

// statusError is an answer by which the receiver has not accepted an event.
type statusError struct {
	status int
	// retryAfter is how long the receiver has asked us to wait, or 0.
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	return fmt.Sprint("the receiver answered with status ", e.status)
}

// parseRetryAfter reads a number of seconds or a date. It returns 0 for anything else.
func parseRetryAfter(header string) time.Duration {
	if date, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(date), 0), longestRetryAfter)
	}
	seconds, _ := strconv.ParseUint(header, 10, 32) // One that is too large becomes the largest.
	return min(time.Duration(seconds)*time.Second, longestRetryAfter)
}

// post makes one attempt. Each is signed anew, because receivers refuse an old timestamp.
func (r *Receiver) post(ctx context.Context, e *stored) error {
	now := time.Now()
	var signatures []string
	for _, signer := range r.signers {
		signature, err := signer.Sign(e.ID, now, e.Body)
		if err != nil {
			return err
		}
		signatures = append(signatures, signature)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url.String(), bytes.NewReader(e.Body))
	if err != nil {
		return withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "mcplimit")
	request.Header.Set(standardwebhooks.HeaderWebhookID, e.ID)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	response, err := r.client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // This only lets the connection be used again.
	if response.StatusCode/100 != 2 {
		return &statusError{response.StatusCode, parseRetryAfter(response.Header.Get("Retry-After"))}
	}
	return nil
}

func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
