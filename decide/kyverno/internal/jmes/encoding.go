package jmes

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"

	"github.com/kube-lapse/lapse/decide/kyverno/internal/value"
)

func (r *run) encodingFunctions() functions {
	all := functions{
		"base64_encode": unary(func(text string) (string, error) { return base64.StdEncoding.EncodeToString([]byte(text)), nil }),
		"base64_decode": unary(func(text string) (string, error) {
			decoded, err := base64.StdEncoding.DecodeString(text)
			return string(decoded), err
		}),
		"parse_json": unary(func(text string) (content any, err error) {
			err = json.Unmarshal([]byte(text), &content)
			return content, err
		}),
		"parse_yaml":  unary(func(text string) (any, error) { return r.DecodeYAML(text) }),
		"x509_decode": unary(decodeX509),
	}
	for name, digest := range value.Digests() {
		all[name] = unary(func(text string) (string, error) { return digest(text), nil })
	}
	return all
}

// decodeX509 gives a certificate or a request for one under Go's names for its fields.
func decodeX509(text string) (content any, err error) {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errArguments
	}
	var parsed any
	var publicKey *any
	if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
		parsed, publicKey = certificate, &certificate.PublicKey
	} else if request, err := x509.ParseCertificateRequest(block.Bytes); err == nil {
		parsed, publicKey = request, &request.PublicKey
	} else {
		return nil, err
	}
	key, isRSA := (*publicKey).(*rsa.PublicKey)
	if !isRSA { // Kyverno fails here, and so keeps the object
		return nil, errArguments
	}
	*publicKey = map[string]any{"N": key.N.String(), "E": key.E} // no float holds N
	encoded, err := json.Marshal(parsed)
	if err == nil {
		err = json.Unmarshal(encoded, &content)
	}
	return content, err
}
