# shellcheck shell=bash
# Kafka: one KRaft node with a plain listener, a SASL_SSL one, and one that wants its own certificate from a client.
#
# The plain listener and the user rtdw may do anything. The user limited logs in with SCRAM-SHA-512,
# and may do only what a test's ACLs allow.

KAFKA_BROKER=127.0.0.1:$BASE_PORT
KAFKA_SASL_BROKER=127.0.0.1:$((BASE_PORT + 1))
KAFKA_CONTROLLER=127.0.0.1:$((BASE_PORT + 2))
KAFKA_TLS_BROKER=127.0.0.1:$((BASE_PORT + 7))
KAFKA_SECRET=rtdw-secret
# shellcheck disable=SC2034 # read by name
kafka_processes=(broker)

kafka_install() { install_jars kafka; }

kafka_classes() { echo "$(jars_dir kafka)/*:$DATA/kafka/policy"; }

kafka_java() {
    "${JAVA[@]}" -Xmx256m -XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
        -cp "$(kafka_classes)" "$@"
}

kafka_tool() {
    kafka_install
    kafka_java "org.apache.kafka.tools.$1" --bootstrap-server "$KAFKA_BROKER" "${@:2}"
}

kafka_certificate() {
    local store=(-keystore broker.p12 -storepass "$KAFKA_SECRET" -alias broker)
    need keytool "to make Kafka's certificate"
    rm -f broker.p12
    prepare keytool keytool -genkeypair "${store[@]}" -keyalg EC -validity 3650 \
        -dname CN=127.0.0.1 -ext san=ip:127.0.0.1,dns:localhost
    prepare keytool keytool -exportcert "${store[@]}" -rfc -file ca.pem
}

kafka_config() {
    cat <<EOF
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@$KAFKA_CONTROLLER
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://$KAFKA_BROKER,SASL_SSL://$KAFKA_SASL_BROKER,SSL://$KAFKA_TLS_BROKER,CONTROLLER://$KAFKA_CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT
log.dirs=data

authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:rtdw;User:CN=127.0.0.1
create.topic.policy.class.name=ManagedTopicPolicy

sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_rtdw="$KAFKA_SECRET";
ssl.keystore.type=PKCS12
ssl.keystore.location=broker.p12
ssl.keystore.password=$KAFKA_SECRET
listener.name.ssl.ssl.client.auth=required
listener.name.ssl.ssl.truststore.type=PEM
listener.name.ssl.ssl.truststore.location=ca.pem

offsets.topic.replication.factor=1
offsets.topic.num.partitions=2
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=2
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1

auto.create.topics.enable=false
num.partitions=3
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
log.initial.task.delay.ms=1000
log.retention.check.interval.ms=1000
# The default of 128 MiB would take a large share of the heap.
log.cleaner.dedupe.buffer.size=16777216
# After a kill, the broker cannot register again until its old session has expired.
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
EOF
}

kafka_start() {
    [[ -s ca.pem ]] || kafka_certificate
    kafka_config >server.properties
    if [[ ! policy/ManagedTopicPolicy.class -nt $HERE/ManagedTopicPolicy.java ]]; then
        need javac "to compile Kafka's topic policy"
        prepare javac javac -proc:none -cp "$(jars_dir kafka)/*" -d policy "$HERE/ManagedTopicPolicy.java"
    fi
    [[ -e data/meta.properties ]] || prepare format kafka_java kafka.tools.StorageTool format \
        --config server.properties --cluster-id rtdwTestClusterAAAAAAA
    spawn broker "$BASE_PORT" "${JAVA[@]}" -Xms256m -Xmx768m -Dorg.slf4j.simpleLogger.showDateTime=true \
        -cp "$(kafka_classes)" kafka.Kafka server.properties
    await broker kafka_answers
    if [[ ! -e data/has-scram-user ]]; then
        prepare scram kafka_java kafka.admin.ConfigCommand --bootstrap-server "$KAFKA_BROKER" --alter \
            --entity-type users --entity-name limited --add-config "SCRAM-SHA-512=[password=$KAFKA_SECRET]"
        touch data/has-scram-user
    fi
}

# Sends ApiVersions v0 and expects its correlation id back, which spares starting a JVM.
# The broker serves no request before it has recovered its logs and is unfenced.
kafka_answers() (
    exec 3<>"/dev/tcp/127.0.0.1/$BASE_PORT" || return
    printf '\0\0\0\x0a\0\x12\0\0rtdw\0\0' >&3
    [[ $(timeout 5 head -c 8 <&3 | tail -c 4) == rtdw ]]
)

kafka_exports() {
    export_line RTDW_TEST_KAFKA "kafka://$KAFKA_BROKER"
    export_line RTDW_TEST_KAFKA_SASL "kafka://$KAFKA_SASL_BROKER"
    export_line RTDW_TEST_KAFKA_TLS "kafka://$KAFKA_TLS_BROKER"
    export_line RTDW_TEST_KAFKA_CA "$PWD/ca.pem"
}
