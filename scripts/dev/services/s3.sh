# shellcheck shell=bash
# MinIO, with one bucket named test. It checks signatures, and honours conditional PUTs.

S3_DIR=$PROGRAMS/minio
S3_PORT=$((BASE_PORT + 6))
# shellcheck disable=SC2034 # read by name
s3_processes=(minio)

s3_install() { install_conda "$S3_DIR" minio-server; }

s3_start() {
    # On one disk, a folder is a bucket.
    mkdir -p data/test
    export MINIO_ROOT_USER=testkey MINIO_ROOT_PASSWORD=testsecret
    export MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off
    spawn minio "$S3_PORT" "$S3_DIR/bin/minio" server data --address "127.0.0.1:$S3_PORT" --certs-dir certs
    await minio s3_answers
}

s3_answers() { http "http://127.0.0.1:$S3_PORT/minio/health/cluster"; }

s3_exports() {
    export_line RTDW_TEST_S3_ENDPOINT "http://127.0.0.1:$S3_PORT"
    export_line RTDW_TEST_S3 s3://test
}
