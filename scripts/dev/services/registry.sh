# shellcheck shell=bash
# Apicurio's schema registry, through its copy of Confluent's API. It keeps its schemas in memory.

REGISTRY_VERSION=2.3.1.Final
REGISTRY_DIR=$PROGRAMS/apicurio-$REGISTRY_VERSION
REGISTRY_PORT=$((BASE_PORT + 8))
REGISTRY_TLS_PORT=$((BASE_PORT + 9))
# shellcheck disable=SC2034 # read by name
registry_processes=(registry)

registry_fetch() {
    mvn --batch-mode org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy \
        "-Dartifact=io.apicurio:apicurio-registry-app:$REGISTRY_VERSION:tar.gz:all" -DoutputDirectory="$REGISTRY_DIR" &&
        tar -xzf "$REGISTRY_DIR"/*.tar.gz -C "$REGISTRY_DIR" &&
        rm "$REGISTRY_DIR"/*.tar.gz
}

registry_install() {
    need mvn "to install the schema registry"
    install_once "$REGISTRY_DIR" registry_fetch
}

registry_start() {
    [[ -s store.p12 ]] || prepare keytool keytool -genkeypair -keystore store.p12 -storepass rtdw-secret -keyalg EC \
        -validity 3650 -dname CN=127.0.0.1 -ext san=ip:127.0.0.1
    spawn registry "$REGISTRY_PORT" "${JAVA[@]}" -Xmx384m -XX:TieredStopAtLevel=1 -Dquarkus.http.host=127.0.0.1 \
        -Dquarkus.http.port="$REGISTRY_PORT" -Dquarkus.http.ssl-port="$REGISTRY_TLS_PORT" \
        -Dquarkus.http.ssl.certificate.key-store-file=store.p12 \
        -Dquarkus.http.ssl.certificate.key-store-password=rtdw-secret \
        -jar "$REGISTRY_DIR/apicurio-registry-app-$REGISTRY_VERSION-runner.jar"
    await registry registry_answers
}

registry_answers() { http "http://127.0.0.1:$REGISTRY_PORT/apis/ccompat/v6/subjects"; }

registry_exports() {
    export_line RTDW_TEST_REGISTRY "http://127.0.0.1:$REGISTRY_PORT/apis/ccompat/v6"
    export_line RTDW_TEST_REGISTRY_TLS "https://127.0.0.1:$REGISTRY_TLS_PORT/apis/ccompat/v6"
    export_line RTDW_TEST_REGISTRY_STORE "$PWD/store.p12"
}
