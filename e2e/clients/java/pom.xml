<?xml version="1.0" encoding="UTF-8"?>
<!-- Only resolves jars: the programs are run from source, as each Jedis needs its own compilation. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>readthrough</groupId>
  <artifactId>clients</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency><groupId>redis.clients</groupId><artifactId>jedis</artifactId><version>8.0.2</version></dependency>
    <dependency><groupId>org.springframework.data</groupId><artifactId>spring-data-redis</artifactId><version>4.2.1</version></dependency>
    <dependency><groupId>io.lettuce</groupId><artifactId>lettuce-core</artifactId><version>7.9.0.RELEASE</version></dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <executions>
          <execution>
            <id>current</id>
            <phase>compile</phase>
            <goals><goal>copy-dependencies</goal></goals>
            <configuration><outputDirectory>target/current</outputDirectory></configuration>
          </execution>
          <execution>
            <id>old</id>
            <phase>compile</phase>
            <goals><goal>copy</goal></goals>
            <configuration>
              <artifactItems>
                <artifactItem><groupId>redis.clients</groupId><artifactId>jedis</artifactId><version>2.1.0</version><outputDirectory>target/jedis-2.1.0</outputDirectory></artifactItem>
                <artifactItem><groupId>commons-pool</groupId><artifactId>commons-pool</artifactId><version>1.5.5</version><outputDirectory>target/jedis-2.1.0</outputDirectory></artifactItem>
                <artifactItem><groupId>redis.clients</groupId><artifactId>jedis</artifactId><version>2.9.0</version><outputDirectory>target/jedis-2.9.0</outputDirectory></artifactItem>
                <artifactItem><groupId>org.apache.commons</groupId><artifactId>commons-pool2</artifactId><version>2.4.2</version><outputDirectory>target/jedis-2.9.0</outputDirectory></artifactItem>
              </artifactItems>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
